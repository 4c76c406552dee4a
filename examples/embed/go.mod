module github.com/ndbridge/ndbridge/examples/embed

go 1.26.0

require (
	github.com/ndbridge/ndbridge v0.0.0-20270104053401-621d4dadfede
	github.com/ndbridge/ndbridge/examples/text v0.0.0-20270104053401-621d4dadfede
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/ndbridge/ndbridge/contrib/model v0.0.0-20270104053401-621d4dadfede
	github.com/x448/float16 v0.8.4 // indirect
	github.com/yalue/onnxruntime_go v1.30.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.43.0 // indirect
)

replace (
	github.com/ndbridge/ndbridge => ../..
	github.com/ndbridge/ndbridge/examples/text => ../text
)

replace github.com/ndbridge/ndbridge/contrib/model => ../../contrib/model
