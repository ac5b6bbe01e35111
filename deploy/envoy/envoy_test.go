package envoy_test

import (
	"os"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"sigs.k8s.io/yaml"
)

// validate visits every message, because ValidateAll stops at a typed_config.
func validate(config string) error {
	asJSON, err := yaml.YAMLToJSONStrict([]byte(config))
	if err != nil {
		return err
	}
	var bootstrap bootstrapv3.Bootstrap
	if err := protojson.Unmarshal(asJSON, &bootstrap); err != nil {
		return err
	}
	return protorange.Range(bootstrap.ProtoReflect(), func(path protopath.Values) error {
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if checked, ok := message.Interface().(interface{ ValidateAll() error }); ok {
				return checked.ValidateAll()
			}
		}
		return nil
	})
}

func TestConfigurationFitsTheProtos(t *testing.T) {
	config, err := os.ReadFile("envoy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if err := validate(string(config)); err != nil {
		t.Fatal(err)
	}
	// These show that the check reaches into each typed_config.
	for _, tt := range []struct{ name, old, mistake, want string }{
		{"unknown field", "failure_mode_deny:", "failure_mode:", "unknown field"},
		{"unknown type", "v3.Router", "v3.Rooter", "unable to resolve"},
		{"in a filter of a filter", "domain: seawall", `domain: ""`, "RateLimit.Domain"},
		{"in a map", "max_concurrent_streams: 100", "max_concurrent_streams: 0", "MaxConcurrentStreams"},
		{"in the transport", "/etc/envoy/tls/seawall-ca.crt", `""`, "DataSource.Filename"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			err := validate(strings.Replace(string(config), tt.old, tt.mistake, 1))
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want one that says %q", err, tt.want)
			}
		})
	}
}
