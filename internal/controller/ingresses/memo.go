package ingresses

// memo keeps what was made of an object from one plan to the next. The state's objects never change, so the pointer is the key.
type memo[Object comparable, Result any] struct {
	used, earlier map[Object]Result
}

func (m *memo[Object, Result]) get(object Object, compute func(Object) Result) Result {
	result, known := m.used[object]
	if !known {
		result, known = m.earlier[object]
	}
	if !known {
		result = compute(object)
	}
	if m.used == nil {
		m.used = map[Object]Result{}
	}
	m.used[object] = result
	return result
}

// sweep forgets what has not been asked for since the last sweep.
func (m *memo[Object, Result]) sweep() { m.used, m.earlier = nil, m.used }
