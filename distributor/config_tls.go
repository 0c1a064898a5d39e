package distributor

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/tickbus/tickbus/internal/message"
)

// maxFile is the largest file of settings, tokens or certificates.
const maxFile = 16 << 20

// serverTLS returns nil if there is no certificate.
func (c *Config) serverTLS() (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		if c.TLSClientCA != "" {
			return nil, invalidf("client certificates need TLS; give --tls-cert and --tls-key too")
		}
		return nil, nil
	}
	// A resumed session would skip the certificates, which a reload may have changed.
	config := &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
	var err error
	if config.Certificates, err = readKeyPair(c.TLSCert, c.TLSKey); err != nil {
		return nil, err
	}
	if c.TLSClientCA != "" {
		config.ClientAuth = tls.VerifyClientCertIfGiven
		if config.ClientCAs, err = readAuthorities(c.TLSClientCA); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func readKeyPair(certFile, keyFile string) ([]tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return nil, invalidf("a TLS certificate and its key go together; give both --tls-cert and --tls-key")
	}
	cert, err := readFile("TLS certificate", certFile)
	if err != nil {
		return nil, err
	}
	key, err := readFile("TLS key", keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("TLS certificate %s with key %s: %w", certFile, keyFile, err)
	}
	return []tls.Certificate{pair}, nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := readFile("certificate authority", path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("certificate authority %s: the file holds no PEM certificate", path)
	}
	return pool, nil
}

// readFile reads text. It takes only regular files: each is read again on a
// reload, which a pipe would leave waiting.
func readFile(what, path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("reading the %s: %w", what, err)
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s %s: it is not a regular file", what, path)
	}
	text, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("reading the %s: %w", what, err)
	}
	if len(text) > maxFile {
		return nil, message.Errorf(message.ErrLimit, "%s %s: the file is over the limit of %s", what, path, message.Bytes(maxFile))
	}
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s %s: it is UTF-16 or binary; save it as UTF-8 text", what, path)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}
