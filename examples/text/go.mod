module github.com/ndbridge/ndbridge/examples/text

go 1.26.0

require (
	github.com/ndbridge/ndbridge v0.0.0-20270104053401-621d4dadfede
	github.com/stretchr/testify v1.12.1
	golang.org/x/text v0.43.0
)

require (
	github.com/x448/float16 v0.8.4 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/ndbridge/ndbridge => ../..

tool github.com/ndbridge/ndbridge/cmd/ndbridge
