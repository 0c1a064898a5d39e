package distributor

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/access"
	"github.com/tickbus/tickbus/internal/message"
)

// Token describes a token in the credentials file. It is not the secret.
type Token struct {
	// ID names the token for RevokeTokens. The secret starts "tb_", ID, "_".
	ID      string
	App     string
	Created time.Time
	// Rights are the token's own. It also has those of its Application, if any.
	Rights Rights
}

// Tokens lists the credentials file, oldest first.
func (c *Config) Tokens() ([]Token, error) {
	path := c.credentialsPath()
	if path == "" {
		return nil, errNoCredentialsFile
	}
	file, _, err := readCredentials(path)
	if err != nil {
		return nil, err
	}
	var tokens []Token
	for _, t := range file.Tokens {
		tokens = append(tokens, t.describe())
	}
	return tokens, nil
}

// CreateToken adds a token to the credentials file, and returns its secret,
// which is stored only as a hash. Given no rights, it has those of the
// application's newest token. A running distributor needs a Reload to see it.
func (c *Config) CreateToken(app string, rights Rights) (secret string, token Token, err error) {
	if err := message.CheckName("application", app); err != nil {
		return "", Token{}, err
	}
	if _, err := rights.grant(); err != nil {
		return "", Token{}, err
	}
	err = editCredentials(c.credentialsPath(), func(file *credentials) error {
		stored := storedToken{ID: file.unusedID(), App: app, Created: time.Now().UTC().Truncate(time.Second), Rights: storedRights(rights)}
		for _, older := range file.Tokens {
			if older.App == app && rights.empty() {
				stored.Rights = older.Rights
			}
		}
		secret = "tb_" + stored.ID + "_" + rand.Text()
		hash := access.Hash(secret)
		stored.SHA256 = hex.EncodeToString(hash[:])
		file.Tokens, token = append(file.Tokens, stored), stored.describe()
		return nil
	})
	if err != nil {
		return "", Token{}, err
	}
	return secret, token, nil
}

// RevokeTokens removes one of an application's tokens from the credentials file,
// or all of them if id is empty, and returns them. Finding none is an error. A
// running distributor needs a Reload to see it.
func (c *Config) RevokeTokens(app, id string) ([]Token, error) {
	if tokens, err := c.Tokens(); err != nil || len(tokens) == 0 { // editing would make the directory
		return nil, cmp.Or(err, noSuchToken(app, id))
	}
	var revoked []Token
	err := editCredentials(c.credentialsPath(), func(file *credentials) error {
		file.Tokens = slices.DeleteFunc(file.Tokens, func(t storedToken) bool {
			match := t.App == app && (id == "" || t.ID == id)
			if match {
				revoked = append(revoked, t.describe())
			}
			return match
		})
		if len(revoked) == 0 {
			return noSuchToken(app, id)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return revoked, nil
}

func noSuchToken(app, id string) error {
	if id == "" {
		return fmt.Errorf("application %.64q has no tokens; see 'tickbus token list'", app)
	}
	return fmt.Errorf("application %.64q has no token with the id %.12q; see 'tickbus token list'", app, id)
}
