// Command generate continues a text with distilgpt2, and prints each token as it comes.
// From the root of the repository:
//
//	make demo-generate PROMPT='The best way to learn'
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
)

func main() {
	folder := flag.String("model", "build/generate", "the folder that prepare.py has filled")
	limit := flag.Int("tokens", 40, "the most tokens to add")
	flag.Parse()
	if err := run(*folder, strings.Join(flag.Args(), " "), *limit); err != nil {
		log.Fatal(err)
	}
}

func run(folder, prompt string, limit int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	g, err := openGenerator(folder)
	if err != nil {
		return err
	}
	defer g.model.Close()
	fmt.Print(prompt)
	defer fmt.Println()
	for id, err := range g.generate(ctx, g.encode(prompt), limit) {
		if err != nil {
			return err
		}
		fmt.Printf("%s", g.Tokens[id])
	}
	return nil
}
