package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

func (r *Report) read(name string) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var read Report
	if err := json.Unmarshal(data, &read); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(read.Drills) == 0 || slices.ContainsFunc(read.Drills, func(t *Table) bool {
		return t == nil || len(t.Rows) == 0 || slices.Contains(t.Rows, nil)
	}) {
		return fmt.Errorf("%s is not a report of drills", name)
	}
	*r = read
	return nil
}

func (r *Report) write(name string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(name, data, 0o644)
}
