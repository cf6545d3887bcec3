package trace

// Piece is the input of a function that is one piece of a larger one, and has that one's options. Its results
// go to other pieces, so they are never borrowed. The options' paths do not describe it, so if any axis is dynamic, all of its axes are.
type Piece interface{ IsPiece() }
