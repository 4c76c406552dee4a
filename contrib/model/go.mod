module github.com/ndbridge/ndbridge/contrib/model

go 1.26.0

require (
	github.com/ndbridge/ndbridge v0.0.0-20270104053401-621d4dadfede
	github.com/stretchr/testify v1.12.1
	github.com/yalue/onnxruntime_go v1.30.0
	golang.org/x/sys v0.51.0
)

require (
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/x448/float16 v0.8.4 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
)

replace github.com/ndbridge/ndbridge => ../..
