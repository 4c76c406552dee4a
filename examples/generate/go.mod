module github.com/ndbridge/ndbridge/examples/generate

go 1.26.0

require (
	github.com/ndbridge/ndbridge v0.0.0-20270104053401-621d4dadfede
	github.com/pkoukk/tiktoken-go v0.1.8
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/dlclark/regexp2 v1.10.0 // indirect
	github.com/google/uuid v1.3.0 // indirect
)

require (
	github.com/ndbridge/ndbridge/contrib/model v0.0.0-20270104053401-621d4dadfede
	github.com/x448/float16 v0.8.4 // indirect
	github.com/yalue/onnxruntime_go v1.30.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/ndbridge/ndbridge => ../..

replace github.com/ndbridge/ndbridge/contrib/model => ../../contrib/model
