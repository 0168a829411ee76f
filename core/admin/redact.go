package admin

import (
	"regexp"
	"strings"
)

// secretParameter matches a query parameter whose name suggests a credential.
// The cache takes those for part of the URL, as it must, but they are not for show.
var secretParameter = regexp.MustCompile(`(?i)([?&;](?:` +
	`[^=&;]*(?:token|secret|passw|credential|signature|session|sessid|jwt|key|authorization)[^=&;]*?` +
	`|(?:[^=&;]*[-_.])?(?:auth|code|sig|sid|pwd|pass|otp|hmac|ticket)` +
	`)=)[^&]*`)

// redact hides the values of such parameters.
func redact(url string) string {
	at := strings.IndexAny(url, "?;")
	if at < 0 {
		return url
	}
	return url[:at] + secretParameter.ReplaceAllString(url[at:], "${1}REDACTED")
}
