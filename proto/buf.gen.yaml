version: v2
plugins:
  - local: ../.tools/protoc-gen-go
    out: .
    opt: paths=source_relative
  - local: ../.tools/protoc-gen-go-grpc
    out: .
    opt: paths=source_relative
