// Example is a small shop behind seawall, over a slow simulated database.
package main

import (
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
)

func main() {
	framework := flag.String("framework", "gin", "gin, echo or nethttp")
	port := flag.Int("port", 8080, "the port on 127.0.0.1")
	addr := flag.String("redis", "", "a Redis server's host:port")
	flag.Parse()
	var o core.Options
	if *addr != "" {
		o.Redis = redis.NewClient(&redis.Options{Addr: *addr})
	}
	cache, err := core.New(o)
	if err != nil || routers[*framework] == nil {
		log.Fatal("want -framework gin, echo or nethttp; ", err)
	}
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Try:\n  curl -i http://%[1]s/products/7\n  curl -X PUT -d cents=999 http://%[1]s/prices/7\n  curl http://%[1]s/db\n", l.Addr())
	log.Fatal(http.Serve(l, routers[*framework](&shop{newDatabase(20 * time.Millisecond), cache, slog.Default()})))
}
