package load

import (
	"math/rand/v2"
	"slices"
)

// A Picker chooses the id for the nth request of a schedule.
type Picker func(r *rand.Rand, n int) int

// Uniform picks evenly among the ids below keys.
func Uniform(keys int) Picker {
	return func(r *rand.Rand, _ int) int { return r.IntN(keys) }
}

// Zipf picks id k in proportion to 1/(k+1). It uses a table because rand.Zipf
// can't do the classic exponent of 1.
func Zipf(keys int) Picker {
	sums, sum := make([]float64, keys), 0.0
	for k := range sums {
		sum += 1 / float64(k+1)
		sums[k] = sum
	}
	return func(r *rand.Rand, _ int) int {
		k, _ := slices.BinarySearch(sums, r.Float64()*sum)
		return k
	}
}

// Unique picks ids from first upwards, and none twice.
func Unique(first int) Picker {
	return func(_ *rand.Rand, n int) int { return first + n }
}

// Between picks evenly among the ids from first up to, but not including, end.
func Between(first, end int) Picker {
	return func(r *rand.Rand, _ int) int { return first + r.IntN(end-first) }
}

// Either asks one of two pickers, at even odds.
func Either(a, b Picker) Picker {
	return func(r *rand.Rand, n int) int {
		if r.IntN(2) == 0 {
			return a(r, n)
		}
		return b(r, n)
	}
}
