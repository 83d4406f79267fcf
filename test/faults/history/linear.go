package history

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchLimit is far more than a sound history needs.
const searchLimit = time.Minute

// checkLinearizable requires that the clients' operations could have happened one at a time on a single store, each between
// its call and its return. Unlike checkWrites, it goes by the API's answers alone, and also judges the refusals.
func checkLinearizable(h History) (found []Breach) {
	byKey := map[string][]Operation{}
	for _, op := range h.Operations {
		byKey[op.Key] = append(byKey[op.Key], op)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if result := porcupine.CheckOperationsTimeout(register(), timeline(byKey[key]), searchLimit); result != porcupine.Ok {
			found = append(found, breach(ErrNotLinearizable, key, "the search for an order of its %d operations ended as %s", len(byKey[key]), result))
		}
	}
	return found
}

// register is one key, whose state is its value. No value is written twice, and "" stands for none.
func register() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (legal bool, next any) {
			switch value, op := state.(string), input.(Operation); {
			case !op.Write:
				return value == op.Value, value
			case op.Refused:
				return value != op.Replaces, value
			case value == op.Replaces:
				return true, op.Value
			default:
				return !op.Acknowledged, value
			}
		},
	}
}

// timeline lets a write with no answer take effect at any later time, or never. To keep the search short, it keeps such a write
// only if somebody has read it, or if it may be the cause of a refusal.
func timeline(ops []Operation) (all []porcupine.Operation) {
	seen, replaced, refused := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, op := range ops {
		if op.Acknowledged {
			seen[op.Value] = true
		}
	}
	for _, op := range ops {
		replaced[op.Replaces] = replaced[op.Replaces] || op.Write && seen[op.Value]
		refused[op.Replaces] = refused[op.Replaces] || op.Refused
	}
	for _, op := range ops {
		end := op.Return.UnixNano()
		if !op.Acknowledged && !op.Refused {
			if matters := seen[op.Value] || refused[op.Replaces] && !replaced[op.Replaces]; !op.Write || !matters {
				continue
			}
			end = math.MaxInt64
		}
		all = append(all, porcupine.Operation{ClientId: op.Client, Input: op, Call: op.Call.UnixNano(), Return: end})
	}
	return all
}
