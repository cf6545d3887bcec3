package vision_test

import (
	"context"
	"fmt"
	"image"
	"log"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/vision"
)

func ExampleClassifier() {
	ctx := context.Background()
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	model, err := vision.Load(ctx, "testdata/basic") // or a name, such as microsoft/resnet-50
	if err != nil {
		log.Print(err)
		return
	}
	picture := image.NewGray(image.Rect(0, 0, 64, 48)) // or from vision.Open("photo.jpg")
	predictions, err := vision.NewClassifier(eng, model).Classify(ctx, picture)
	if err != nil {
		log.Print(err)
		return
	}
	best := predictions[0][0]
	fmt.Printf("%s %.2f\n", best.Label, best.Score)
	// Output: fox 0.21
}
