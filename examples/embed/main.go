// Command embed is an HTTP service that turns sentences into embeddings, with
// all-MiniLM-L6-v2. From the root of the repository:
//
//	make demo-embed ENGINE=onnx
//	curl -d '["A cat sat.", "Hello, world"]' http://127.0.0.1:8080/embed
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

func main() {
	engine := flag.String("engine", "onnx", "what runs the model: onnx, aoti or python")
	folder := flag.String("model", "build/embed", "the folder that prepare.py has filled")
	port := flag.Int("port", 8080, "the port on 127.0.0.1, or 0 for any")
	flag.Parse()
	if err := run(*engine, *folder, *port); err != nil {
		log.Fatal(err)
	}
}

func run(engine, folder string, port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	e, err := openEmbedder(ctx, engine, folder)
	if err != nil {
		return err
	}
	defer e.model.Close()

	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return err
	}
	log.Printf("POST a JSON list of sentences to http://%s/embed", listener.Addr())
	return serveUntil(ctx, listener, newHandler(e))
}

// serveUntil stops listening when ctx ends, and returns once the open requests are answered.
func serveUntil(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	return server.Shutdown(patience)
}
