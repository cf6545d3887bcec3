package serve

import (
	"encoding/json"
	"slices"

	"github.com/reprise/reprise/models/tokenizer"
)

// toolUse is what a request lets the model call.
type toolUse struct {
	offered  []tokenizer.Tool // what the prompt shows, and the model may call
	required bool
	parallel bool
}

func takeTools(o *object) toolUse {
	use := toolUse{parallel: true}
	o.take("parallel_tool_calls", &use.parallel)
	if value := o.raw("tools"); len(value) > maxToolBytes {
		o.invalid("tools", "has %d bytes, and the limit is %d", len(value), maxToolBytes)
	} else if decodeFunctions(o, "tools", value, &use.offered, toolMembers); len(use.offered) > maxTools {
		o.invalid("tools", "has %d tools, and the limit is %d", len(use.offered), maxTools)
	}

	for i := 0; i < len(use.offered) && !o.failed(); i++ {
		if name := use.offered[i].Name; slices.ContainsFunc(use.offered[:i], func(t tokenizer.Tool) bool { return t.Name == name }) {
			o.invalid("tools", "has two with the name %.40q", name)
		}
	}

	mode := "auto"
	switch choice := o.raw("tool_choice"); {
	case choice == nil:
	case choice[0] == '{':
		mode = use.narrow(o.nested("tool_choice", choice))
	default:
		o.decode("tool_choice", choice, &mode)
	}
	switch use.required = mode == "required"; {
	case use.required && len(use.offered) == 0:
		o.invalid("tool_choice", "requires a call, and there are no tools")
	case !use.required && mode != "auto" && mode != "none":
		o.invalid("tool_choice", "is %.40q, and must be none, auto, required or a function", mode)
	case mode == "none" || len(use.offered) == 0:
		use.offered = nil
	}
	return use
}

// The members of a tool and of a call, in its "function" or around that. The last ones are what clients add for their own use.
var (
	toolMembers = []string{"type", "name", "description", "parameters", "strict", "cache_control"}
	callMembers = []string{"type", "name", "arguments", "id", "index", "parsed_arguments"}
)

// decodeFunctions decodes a list of tools or of calls, unless it is nil. It refuses a member that
// would be dropped, such as another provider's name for the parameters or the arguments.
func decodeFunctions(o *object, name string, list json.RawMessage, into any, members []string) {
	var values []json.RawMessage
	if list == nil || !o.decode(name, list, into) || !o.decode(name, list, &values) {
		return
	}
	for i := 0; i < len(values) && !o.failed(); i++ {
		outer := o.nested(element(name, i), values[i])
		if function := outer.child("function"); function.present() {
			function.ignore(members...)
			function.end()
			outer.ignore("type", "id", "index", "cache_control")
		} else {
			outer.ignore(members...)
		}
		outer.end()
	}
}

// narrow keeps the tools that a tool_choice names, and returns its mode.
func (u *toolUse) narrow(choice *object) (mode string) {
	var kept []tokenizer.Tool
	keep := func(reference *object) {
		var name string
		function := reference.child("function")
		function.need("name", &name)
		named := func(t tokenizer.Tool) bool { return t.Name == name }
		if i := slices.IndexFunc(u.offered, named); i < 0 {
			function.invalid("name", "is %.40q, which is not among the tools", name)
		} else if !slices.ContainsFunc(kept, named) {
			kept = append(kept, u.offered[i])
		}
	}
	var kind string
	switch choice.need("type", &kind); kind {
	case "function":
		keep(choice)
		mode, u.parallel = "required", false
	case "allowed_tools":
		var references []json.RawMessage
		allowed := choice.child("allowed_tools")
		allowed.need("mode", &mode)
		allowed.need("tools", &references)
		for i := 0; i < len(references) && !allowed.failed(); i++ {
			keep(allowed.nested(element("tools", i), references[i]))
		}
		allowed.end()
	default:
		choice.unsupported("type", "is %.40q, and must be function or allowed_tools", kind)
	}
	choice.end()
	u.offered = kept
	return mode
}

// suit allows one call in a reply if the model's format has no tags. The template of such a
// model refuses a turn with more, so the client could not send the reply back.
func (u *toolUse) suit(t *tokenizer.Tokenizer) {
	if u.offered != nil && u.parallel {
		format, err := t.ToolFormat() // newParser reports the error
		u.parallel = err == nil && format.Open != ""
	}
}

// newParser returns nil if there are no tools.
func (u toolUse) newParser(o *object, t *tokenizer.Tokenizer) *tokenizer.ToolParser {
	if u.offered == nil || o.failed() {
		return nil
	}
	parser, err := t.NewToolParser(u.offered)
	if err != nil {
		o.unsupported("tools", "cannot be used: %v", err)
	}
	return parser
}
