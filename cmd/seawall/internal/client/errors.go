package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The failures that a caller may act on. Test with errors.Is.
var (
	ErrAway     = errors.New("no answer")
	ErrNotFound = errors.New("not found")
)

var kinds = map[codes.Code]error{codes.Unavailable: ErrAway, codes.DeadlineExceeded: ErrAway, codes.NotFound: ErrNotFound}

type described struct {
	error
	kind error
}

func (d described) Unwrap() error { return d.kind }

// describe turns a call's failure into its cause and remedy.
func (c *Client) describe(err error, change bool) error {
	failure := status.Convert(err)
	message, server := failure.Message(), c.config.Server
	var doubt string
	if change {
		doubt = "\nThe change may have been made: check with 'seawall audit'"
	}
	switch failure.Code() {
	case codes.Unavailable:
		if cause := c.connectErr.Load(); cause != nil && *cause != nil {
			return c.describeConnecting(*cause)
		}
		// With TLS 1.3, a certificate is refused only after the handshake.
		if _, alert, ok := strings.Cut(message, "remote error: tls: "); ok {
			return fmt.Errorf("%s refused the connection (%s)\n%s", server, strings.Trim(alert, `"`), adminHint)
		}
		return fmt.Errorf("seawall at %s is unavailable: %s%s", server, message, doubt)
	case codes.DeadlineExceeded:
		return fmt.Errorf("no answer from %s within %v; check that seawall is running, or raise --timeout%s", server, c.config.Timeout, doubt)
	case codes.Canceled:
		return fmt.Errorf("interrupted%s", doubt)
	case codes.Unauthenticated, codes.PermissionDenied:
		if c.config.IsSocket() {
			return errors.New(message)
		}
		return fmt.Errorf("%s\n%s", message, adminHint)
	case codes.Unimplemented:
		return fmt.Errorf("%s does not offer this command (%s); check that it is seawall's --grpc-listen, and of this version", server, message)
	default:
		return errors.New(message)
	}
}

const adminHint = "An administrator needs a --client-certificate from seawall's --admin-ca-file, in one of its --admin-groups, and a viewer in one of its --viewer-groups. " +
	"A --token-file only explains its own requests"

func (c *Client) describeConnecting(cause error) error {
	server := strings.TrimPrefix(c.config.Server, socketScheme)
	_, wrongName := errors.AsType[x509.HostnameError](cause)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, notTLS := errors.AsType[tls.RecordHeaderError](cause)
	switch socket := c.config.IsSocket(); {
	case socket && errors.Is(cause, fs.ErrNotExist):
		return fmt.Errorf("there is no socket at %s; start seawall, or give --server unix://DIR/admin.sock with its --data-dir", server)
	case socket && errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("permission denied on %s; run this as the user who runs seawall, or as root", server)
	case socket && errors.Is(cause, syscall.EINVAL):
		return fmt.Errorf("%s is too long for a socket's path; change to its directory and give a relative one", server)
	case socket && errors.Is(cause, syscall.ECONNREFUSED):
		return fmt.Errorf("nothing is listening on %s; check that seawall is running", server)
	case errors.Is(cause, syscall.ECONNREFUSED):
		return fmt.Errorf("nothing is listening on %s; check that seawall is running with --grpc-listen", server)
	case wrongName:
		return fmt.Errorf("%s has a certificate for another name (%w); give that name as --tls-server-name", server, cause)
	case untrusted:
		return fmt.Errorf("%s is not trusted (%w); check --certificate-authority", server, cause)
	case notTLS:
		return fmt.Errorf("%s does not speak TLS; give the address of seawall's --grpc-listen", server)
	default:
		return fmt.Errorf("cannot connect to %s: %w", server, cause)
	}
}
