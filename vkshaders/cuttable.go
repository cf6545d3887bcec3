package vkshaders

import "github.com/reprise/reprise/vkshaders/shader"

// Cuttable returns a dispatch that does the work of d, and whose workgroups can
// be run some at a time, so that no submission outlasts a GPU's watchdog. If that
// would not shorten it, it returns d.
func Cuttable(d shader.Dispatch) shader.Dispatch {
	body := d.Body
	if body == nil {
		return d
	}
	// A run that leaves even a small GPU idle takes as long as a larger one.
	least := 1
	if !body.Traits.Software {
		least = ceilDiv(busyInvocations(body.Traits)/8, body.Size)
	}
	if body.Groups <= least {
		return d
	}
	d.Key, d.Family, d.Body = "cut "+d.Key, shader.Cuttable, nil
	d.Cut = shader.Cut{Groups: body.Groups, Least: least}
	d.Code = func() []uint32 {
		h := newHost(body.Traits, body.Size, len(d.Bindings), len(d.Params))
		// Workgroups beyond the run get a number past the end, so they store nothing.
		// A branch would cost registers.
		first, count, all := h.Pushed(0), h.Pushed(1), h.Pushed(2)
		body.Emit(h.Seat(h.Group().Less(count).Select(h.Group().Add(first), all), nil, 0))
		return h.Module()
	}
	return d
}
