package vkshaders

import "github.com/reprise/reprise/vkshaders/shader"

// Cuttable returns a dispatch that does the work of d, and whose workgroups can
// be run some at a time. If that would not shorten it, it returns d.
func Cuttable(d shader.Dispatch) shader.Dispatch {
	s, ok := d.Source.(*dispatchSpec)
	if !ok {
		return d
	}
	// A run that leaves even a small GPU idle takes as long as a larger one.
	least := 1
	if !s.l.Software {
		least = ceilDiv(busyInvocations(&s.l.Traits)/8, s.size)
	}
	if s.groups <= least {
		return d
	}
	d.Key, d.Family, d.Source = "cut "+d.Key, shader.Cuttable, nil
	d.Cut = shader.Cut{Groups: s.groups, Least: least}
	d.Code = func() []uint32 {
		m := newModule(&s.l.Traits, s.size, len(s.bindings), len(s.params))
		// Workgroups beyond the run are surplus ones. A branch would cost registers.
		first, count, all := m.Pushed(0), m.Pushed(1), m.Pushed(2)
		m.emit(s, m.Group().Less(count).Select(m.Group().Add(first), all), nil, 0)
		return m.Module()
	}
	return d
}
