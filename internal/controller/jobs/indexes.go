package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type interval struct{ first, last int }

// indexes are rising intervals that do not touch. A Job can have far more indexes than a list of each could hold.
type indexes []interval

// parseIndexes reads a list that the API has checked, such as 1,3-5, and drops what is not below the limit.
func parseIndexes(list string, limit int) (parsed indexes) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, err := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		if err == nil && first < limit {
			parsed = append(parsed, interval{first, min(last, limit-1)})
		}
	}
	return parsed.with()
}

func (x indexes) with(more ...int) (merged indexes) {
	all := slices.Clone(x)
	for _, index := range more {
		all = append(all, interval{index, index})
	}
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.first, b.first) })
	for _, next := range all {
		if end := len(merged) - 1; end >= 0 && next.first <= merged[end].last+1 {
			merged[end].last = max(merged[end].last, next.last)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// skip returns the first index from the given one on that is not among them.
func (x indexes) skip(index int) int {
	if i, _ := slices.BinarySearchFunc(x, index, func(in interval, index int) int { return cmp.Compare(in.last, index) }); i < len(x) && x[i].first <= index {
		return x[i].last + 1
	}
	return index
}

func (x indexes) has(index int) bool { return x.skip(index) != index }

func (x indexes) count() (total int) {
	for _, in := range x {
		total += in.last - in.first + 1
	}
	return total
}

// shared counts the indexes that are in both.
func (x indexes) shared(y indexes) (total int) {
	for len(x) > 0 && len(y) > 0 {
		total += max(0, min(x[0].last, y[0].last)-max(x[0].first, y[0].first)+1)
		if x[0].last < y[0].last {
			x = x[1:]
		} else {
			y = y[1:]
		}
	}
	return total
}

func (x indexes) String() string {
	parts := make([]string, len(x))
	for i, in := range x {
		switch in.last - in.first {
		case 0:
			parts[i] = strconv.Itoa(in.first)
		case 1:
			parts[i] = fmt.Sprintf("%d,%d", in.first, in.last)
		default:
			parts[i] = fmt.Sprintf("%d-%d", in.first, in.last)
		}
	}
	return strings.Join(parts, ",")
}
