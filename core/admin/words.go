package admin

import "strings"

// The cache's messages are for a programmer. An operator has the page's boxes, or the JSON's fields.
var operatorsWords = strings.NewReplacer(
	"seawall: warm: ", "", "seawall: inspect: ", "", "seawall: ", "",
	"give the host in Site.Base, and other headers in Site.Header", "give them among the request headers, and the host in the URL",
	"Site.Header has", "the request headers have",
	"context deadline exceeded", "it took too long",
)

func plain(message string) string { return operatorsWords.Replace(message) }
