package main

import (
	"fmt"
	"slices"
	"strings"
)

// A drill is one outage: a workload, and the caches that each face it.
type drill struct {
	name, title string
	workload
	rows []row

	// On simulated databases, the seawall rows of one wave run at the same time.
	wave int
	// A repeat is a variant of another drill. On PostgreSQL, where every row takes
	// its own time, it runs only when it is asked for.
	repeat bool
	// A soak reports the process's heap and goroutines, and runs only when it is asked for.
	soak bool
}

// choose returns the drills in a comma-separated list, or the usual ones if that is empty.
func choose(all []drill, list string, postgres bool) ([]drill, error) {
	if list == "" {
		return slices.DeleteFunc(slices.Clone(all), func(d drill) bool { return d.soak || d.repeat && postgres }), nil
	}
	wanted := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	for _, name := range wanted {
		if !slices.Contains(names(all), name) {
			return nil, fmt.Errorf("there is no drill %q; choose from %s", name, strings.Join(names(all), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(d drill) bool { return !slices.Contains(wanted, d.name) }), nil
}

func names(drills []drill) (names []string) {
	for _, d := range drills {
		names = append(names, d.name)
	}
	return names
}
