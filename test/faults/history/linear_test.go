package history

import "testing"

func TestAHistoryMustHaveOneOrderThatExplainsEveryAnswer(t *testing.T) {
	read := func(value string, call, done float64) Operation {
		return Operation{Value: value, Call: at(call), Return: at(done), Acknowledged: true}
	}
	unanswered := func(old, value string, call, done float64) Operation {
		return Operation{Write: true, Replaces: old, Value: value, Call: at(call), Return: at(done)}
	}
	swap := func(old, value string, call, done float64) Operation {
		op := unanswered(old, value, call, done)
		op.Acknowledged = true
		return op
	}
	refused := func(old string, call, done float64) Operation {
		op := unanswered(old, "refused", call, done)
		op.Refused = true
		return op
	}
	for name, c := range map[string]struct {
		want error
		ops  []Operation
	}{
		"a read during a write":                  {nil, []Operation{swap("x", "y", 3, 6), read("x", 4, 5)}},
		"a stale read":                           {ErrNotLinearizable, []Operation{swap("x", "y", 3, 4), read("x", 5, 6)}},
		"a read that goes back":                  {ErrNotLinearizable, []Operation{swap("x", "y", 3, 9), read("y", 4, 5), read("x", 6, 7)}},
		"a key that has vanished":                {ErrNotLinearizable, []Operation{read("", 3, 4)}},
		"a value that nobody wrote":              {ErrNotLinearizable, []Operation{read("y", 3, 4)}},
		"a race with one winner":                 {nil, []Operation{swap("x", "y", 3, 5), refused("x", 3, 4)}},
		"a race with two winners":                {ErrNotLinearizable, []Operation{swap("x", "y", 3, 5), swap("x", "z", 3, 5)}},
		"a refusal for no reason":                {ErrNotLinearizable, []Operation{refused("x", 3, 4)}},
		"a refused write that is read":           {ErrNotLinearizable, []Operation{swap("x", "y", 3, 5), refused("x", 3, 4), read("refused", 6, 7)}},
		"an unanswered write that lands late":    {nil, []Operation{unanswered("x", "y", 3, 4), read("x", 5, 6), read("y", 7, 8)}},
		"an unanswered write that never lands":   {nil, []Operation{unanswered("x", "y", 3, 4), swap("x", "z", 5, 6)}},
		"an unanswered write that has one fail":  {nil, []Operation{unanswered("x", "y", 3, 4), refused("x", 5, 6)}},
		"an unanswered write over an unseen one": {ErrNotLinearizable, []Operation{unanswered("x", "y", 3, 4), swap("x", "z", 5, 6), read("y", 7, 8)}},
	} {
		expect(t, name, checkLinearizable(History{Operations: append(c.ops, swap("", "x", 1, 2))}), c.want)
	}
}
