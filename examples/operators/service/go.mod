module github.com/ndbridge/ndbridge/examples/operators/service

go 1.26.0

require (
	github.com/ndbridge/ndbridge v0.0.0-20270104053401-621d4dadfede
	github.com/ndbridge/ndbridge/contrib/model v0.0.0-20270104053401-621d4dadfede
)

require (
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/x448/float16 v0.8.4 // indirect
	github.com/yalue/onnxruntime_go v1.30.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace (
	github.com/ndbridge/ndbridge => ../../..
	github.com/ndbridge/ndbridge/contrib/model => ../../../contrib/model
)

tool github.com/ndbridge/ndbridge/cmd/ndbridge
