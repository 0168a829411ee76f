// The chart of reads and origin calls.

let points = [], pointer = null;

function draw() {
  const p = drawTraffic($("#traffic"), points, pointer);
  $("#traffic-at").textContent = p ? `${clock(p.time * 1000)}: ${count(p.reads)} reads, ${count(p.origin)} calls, ${count(p.shed)} shed` : "";
}

onState(({history}) => { points = history; draw(); });
$("#traffic").onpointermove = event => { pointer = event.clientX - event.currentTarget.getBoundingClientRect().left; draw(); };
$("#traffic").onpointerleave = () => { pointer = null; draw(); };
addEventListener("resize", draw);
