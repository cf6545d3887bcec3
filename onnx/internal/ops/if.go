package ops

func init() {
	register(Row{
		Name: "If", Since: 1, Inputs: 1, Outputs: Many, Host: []int{0},
		Attrs: Attrs{"then_branch": Body, "else_branch": Body},
		Check: func(n *Node) { n.Require("then_branch", "else_branch") },
		Multi: func(c *Call) []Value {
			if c.HostInt(0) != 0 {
				return c.RunGraph(c.Graphs["then_branch"])
			}
			return c.RunGraph(c.Graphs["else_branch"])
		},
	})
}
