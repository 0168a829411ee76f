// Sockets is the app that compare.sh measures: one 1 KB page on gin, bare and behind seawall.
package main

import (
	"bytes"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/ginmw"
)

func main() {
	port := flag.String("port", "8080", "the port on 127.0.0.1")
	flag.Parse()
	cache, err := core.New(core.Options{})
	if err != nil {
		log.Fatal(err)
	}

	body := bytes.Repeat([]byte("x"), 1<<10)
	page := func(c *gin.Context) {
		c.Writer.Header().Set("Content-Type", "text/plain")
		_, _ = c.Writer.Write(body)
	}
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.GET("/bare/:id", page)
	r.GET("/cached/:id", ginmw.New(cache, core.Policy{TTL: time.Hour, Public: true}), page)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+*port, r))
}
