package models

func init() { registerLlama("mistral", "Mistral", loadMistral) }

// loadMistral loads the model of Jiang et al., "Mistral 7B" (2023): Llama with a sliding window.
func loadMistral(l *Loader) (*LM, error) {
	c := llamaDefaults()
	c.Positions, c.FeedWidth, c.KeyHeads, c.Window = 131072, 14336, new(8), new(4096)
	if err := c.read(l); err != nil {
		return nil, err
	}
	c.slideAll()
	c.heedLayerTypes() // as Ministral has
	return c.load(l)
}
