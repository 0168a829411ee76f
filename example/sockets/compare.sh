#!/usr/bin/env bash
# Measures cached responses over loopback with wrk: a bare gin handler, the same
# behind seawall, and nginx and Varnish caching in front of the bare one. The
# four take turns, and each figure is the median of the rounds.
#
# usage: compare.sh [rounds [seconds]]    It needs go, curl, wrk, nginx and varnishd.
set -euo pipefail
cd "$(dirname "$0")"
rounds=${1:-7} seconds=${2:-3}
app=18080 nginx=18081 varnish=18082
PATH=$PATH:/usr/sbin

dir=$(mktemp -d)
chmod 755 "$dir"
trap 'kill $(jobs -p); wait; rm -rf "$dir"' EXIT
go build -o "$dir/app" .
cat >"$dir/nginx.conf" <<CONF
daemon off; worker_processes auto; pid $dir/nginx.pid; error_log $dir/nginx.log;
events {}
http {
  access_log off; keepalive_requests 100000000; open_file_cache max=100;
  client_body_temp_path $dir/body; proxy_temp_path $dir/proxy; fastcgi_temp_path $dir/fastcgi;
  uwsgi_temp_path $dir/uwsgi; scgi_temp_path $dir/scgi;
  proxy_cache_path $dir/cache keys_zone=pages:1m;
  server {
    listen 127.0.0.1:$nginx;
    location / {
      proxy_pass http://127.0.0.1:$app; proxy_cache pages; proxy_cache_valid 1h;
      add_header X-Cache \$upstream_cache_status;
    }
  }
}
CONF
"$dir/app" -port $app &
nginx -e "$dir/nginx.log" -c "$dir/nginx.conf" &
varnishd -F -j none -n "$dir/varnish" -a 127.0.0.1:$varnish -b 127.0.0.1:$app -T none -t 3600 -s malloc,64m >"$dir/varnish.log" 2>&1 &

names=(bare seawall nginx varnish)
urls=(http://127.0.0.1:{$app/bare,$app/cached,$nginx/bare,$varnish/bare}/7)
hits=('200 OK' 'seawall; hit' 'X-Cache: HIT' 'X-Varnish: [0-9]+ [0-9]+')
for i in "${!urls[@]}"; do
  curl -fs --retry 20 --retry-delay 1 --retry-connrefused -o /dev/null "${urls[i]}"
  curl -fsi "${urls[i]}" | grep -E "${hits[i]}" >/dev/null || { echo "${names[i]} does not answer from its cache"; exit 1; }
done

for _ in $(seq "$rounds"); do
  for i in "${!urls[@]}"; do
    wrk -t1 -c64 -d"${seconds}s" "${urls[i]}" | awk '/Non-2xx|Socket errors/ { exit 1 } /Requests\/sec/ { print $2 }' >>"$dir/${names[i]}.rates"
  done
done
median() { sort -n "$dir/$1.rates" | sed -n "$(((rounds + 1) / 2))p"; }
for name in "${names[@]}"; do
  awk -v name="$name" -v rate="$(median "$name")" -v bare="$(median bare)" \
    'BEGIN { printf "%-8s %7.0f requests/s  %3.0f%% of bare\n", name, rate, 100 * rate / bare }'
done
