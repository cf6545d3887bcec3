package jinja

// A block is statements with a scope of their own. The branches of an if share
// that of the block around them.
type block struct {
	body []statement
	// hidden are the names that the block assigns before it reads them, and that no
	// block around it mentions. Until they are assigned, Jinja has them undefined,
	// even if the template was given a variable of that name.
	hidden []string
}

type statement struct {
	line int
	node any // one of the types below
}

type (
	printNode struct{ value expr }
	ifNode    struct {
		tests    []expr
		branches [][]statement // one for each test, and one more for an else
	}
	forNode struct {
		target, items, test expr
		tested, body, other *block // tested is the scope of test
	}
	setNode struct{ target, value expr }
	// A captureNode renders its body, filters it, and then assigns it to target, or
	// prints it if there is none.
	captureNode struct {
		target  expr
		filters []*filterExpr
		body    *block
	}
	withNode struct {
		targets, values []expr
		body            *block
	}
	macroNode struct {
		name       string
		parameters []string
		defaults   []expr // nil where there is none
		body       *block
		// Which of these names the body reads, and so is given.
		caller, varargs, kwargs bool
	}
	callNode struct {
		call   *callExpr
		caller *macroNode
	}
	generationNode struct{ body *block }
)

// A jump is a break or continue statement, and also what running it results in.
type jump int

const (
	noJump jump = iota
	breakJump
	continueJump
)

// An expr is one of the types below. A target is a nameExpr, an attributeExpr of
// a namespace, or a sequenceExpr of targets.
type expr any

type (
	literalExpr  struct{ value Value }
	nameExpr     struct{ name string }
	sequenceExpr struct {
		kind  sequenceKind
		items []expr
	}
	dictExpr  struct{ keys, values []expr }
	unaryExpr struct {
		op string
		x  expr
	}
	binaryExpr struct {
		op   string
		x, y expr
	}
	// A compareExpr is a chain such as a < b <= c.
	compareExpr struct {
		ops      []string
		operands []expr
	}
	conditionalExpr struct{ test, then, other expr }
	attributeExpr   struct {
		x    expr
		name string
	}
	itemExpr  struct{ x, key expr }
	sliceExpr struct {
		x      expr
		bounds [3]expr // start, stop and step; nil where left out
	}
	callExpr struct {
		function expr
		args     []argumentExpr
	}
	filterExpr struct {
		x    expr // nil in a captureNode
		name string
		args []argumentExpr
	}
	testExpr filterExpr
)

type argumentExpr struct {
	name  string // a keyword, "*", "**" or nothing
	value expr
}
