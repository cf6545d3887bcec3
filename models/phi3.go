package models

func init() { registerLlama("phi3", "Phi3", loadPhi3) }

// loadPhi3 loads Phi-3, Phi-3.5 or Phi-4: Llama with fused layers, which may rotate only part of each head.
func loadPhi3(l *Loader) (*LM, error) {
	c := llamaDefaults()
	c.Vocabulary, c.Positions, c.Width, c.FeedWidth, c.Epsilon = 32064, 4096, 3072, 8192, 1e-5
	if err := c.read(l); err != nil {
		return nil, err
	}
	c.fused, c.rope.partial = true, true
	if kind := c.rope.kind(); kind == "su" || kind == "yarn" { // its first files' names for LongRoPE
		c.rope.Type = "longrope"
	}
	c.slideAll()
	return c.load(l)
}
