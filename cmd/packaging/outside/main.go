// Command outside prints the first image of LSE. check-install builds it in a module of its own.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/tickbus/tickbus/client"
)

func main() {
	ctx := context.Background()
	bus, err := client.Connect(ctx, "")
	if err != nil {
		log.Fatal(err)
	}
	for m, err := range bus.Session().Messages(ctx, "LSE", "*") {
		if err != nil {
			log.Fatal(err)
		}
		if m.Kind == client.Image {
			fmt.Printf("%s %s\n", m.Topic, m.Data)
			return
		}
	}
}
