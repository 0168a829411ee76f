// Charts, in SVG.

// axes empties svg and draws a grid. It returns functions that place a share
// of the width and a value.
function axes(svg, peak, labels) {
  const {width, height} = svg.getBoundingClientRect();
  const left = 38, right = width - 2, top = 8, bottom = height - 22;
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 10)));
  const ceiling = unit * [1, 2, 3, 4, 6, 8, 10].find(step => step * unit >= peak);
  const x = share => left + share * (right - left);
  const y = value => bottom - value / ceiling * (bottom - top);
  svg.replaceChildren();
  for (const value of [0, ceiling / 2, ceiling]) {
    svg.append(
      shape("line", {x1: left, x2: right, y1: y(value), y2: y(value)}),
      shape("text", {x: left - 6, y: y(value) + 4, "text-anchor": "end"}, compact(value)));
  }
  labels.forEach((label, i) => {
    const anchor = i === 0 ? "start" : i === labels.length - 1 ? "end" : "middle";
    svg.append(shape("text", {x: x(i / (labels.length - 1)), y: height - 6, "text-anchor": anchor}, label));
  });
  return {x, y, top, bottom};
}

// drawTraffic returns the point nearest to pointer, an offset in pixels, if there is one.
function drawTraffic(svg, history, pointer) {
  const end = history.at(-1)?.time ?? 0;
  const span = [60, 120].find(seconds => history.length <= seconds) ?? 300;
  const points = history.filter(p => end - p.time <= span);
  const peak = Math.max(0, ...points.flatMap(p => [p.reads, p.origin]));
  const {x, y, top, bottom} = axes(svg, peak, [`${span} s ago`, `${span / 2} s`, "now"]);
  if (points.length === 0) return null;

  const at = p => x(1 - (end - p.time) / span);
  for (const series of ["reads", "origin", "shed"]) {
    if (series === "shed" && !points.some(p => p.shed)) continue;
    const line = points.map(p => `${at(p)},${y(p[series])}`).join(" ");
    svg.append(
      shape("polygon", {class: series, points: `${at(points[0])},${bottom} ${line} ${x(1)},${bottom}`}),
      shape("polyline", {class: series, points: line}));
  }
  if (pointer === null) return null;
  const nearest = points.reduce((a, b) => Math.abs(at(a) - pointer) < Math.abs(at(b) - pointer) ? a : b);
  svg.append(shape("line", {class: "cursor", x1: at(nearest), x2: at(nearest), y1: top, y2: bottom}));
  return nearest;
}

function drawForecast(svg, {minutes, wave}) {
  const {x, y, bottom} = axes(svg, Math.max(0, ...minutes), ["now", "30 min", "60 min"]);
  const width = (x(1) - x(0)) / minutes.length;
  minutes.forEach((n, minute) => {
    const height = n && Math.max(bottom - y(n), 1);
    svg.append(shape("rect",
      {class: wave?.minute === minute ? "shed" : "reads", x: x(minute / minutes.length), y: bottom - height, width: Math.max(width - 1, 1), height},
      shape("title", {}, `${count(n)} in ${minute} to ${minute + 1} min`)));
  });
}
