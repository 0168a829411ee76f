// What the page shows, how it keeps up, and what its forms do.

const $ = selector => document.querySelector(selector);
const base = location.origin + location.pathname.replace(/\/?$/, "/");

async function api(name, method = "GET", body) {
  const response = await fetch(base + name, {
    method, body: body && JSON.stringify(body), headers: body && {"Content-Type": "application/json"},
    signal: AbortSignal.timeout(method === "GET" ? 5000 : 15000),
  });
  const reply = await response.json().catch(() => ({error: `status ${response.status}, and no JSON`}));
  if (!response.ok || reply?.error && method === "GET") throw new Error(reply.error);
  return reply;
}

// show leaves a part alone while it is unchanged or its text is selected, so
// that it can be read, opened and copied.
const shown = new Map();
function show(selector, data, render) {
  const node = $(selector), text = JSON.stringify(data), selection = getSelection();
  if (shown.get(selector) === text || !selection.isCollapsed && node.contains(selection.anchorNode)) return;
  shown.set(selector, text);
  node.replaceChildren(...render(data));
}

const tone = finding => finding.urgent ? "urgent" : "holding";

function findingCard(f) {
  const advice = f.advice.split(/((?:Policy|Origin|Options)\.[A-Z]\w+)/).map((text, i) => i % 2 ? el("code", "", text) : text);
  return el("article", `card finding ${tone(f)}`,
    el("h3", "", f.title, " ", f.route && el("code", "", f.route)),
    el("ul", "", ...f.evidence.map(line => el("li", "", line))),
    el("p", "", el("b", "", "What helps. "), ...advice));
}

const calm = {
  healthy: ["Healthy", "This instance shows no sign of a failure."],
  warming: ["Warming up", "The hit rate is low, as it is after a start."],
  idle: ["Idle", "No read has reached a cached route of this instance in the last 10 s."],
  closed: ["Closed", "The cache has been closed, and requests pass uncached."],
};

function tiles({now, instance: i, fleet: f}) {
  const tile = (title, scope, value, note, className = "") => el("div", `card tile ${className}`,
    el("h2", "", title, el("span", scope === "fleet" ? "scope fleet" : "scope", scope)), el("strong", "", value), el("p", "dim", note));
  const here = "this instance";
  const redis = {
    none: ["None", "this instance is the fleet"],
    up: [bytes(f.redisBytes), f.redisLimit ? `of ${bytes(f.redisLimit)}` : "with no limit"],
    away: ["Away", `${count(i.undelivered)} messages wait for it`, "urgent"],
  }[i.redis];
  return [
    tile("Reads", here, `${count(now.reads)}/s`, `${count(now.shed)}/s shed`),
    tile("Hit rate", here, percent(now.hitRate), `${count(now.stale)}/s stale, ${count(now.waited)}/s waited`),
    tile("Origin calls", here, `${count(now.origin)}/s`, now.originMs === null ? "none lately" : `${millis(now.originMs)} each, ${count(now.errors)}/s fail`),
    tile("Fills under way", here, i.slots ? `${i.slotsUsed} of ${i.slots}` : count(i.slotsUsed), `${count(i.queued)} reads, ${count(i.refreshesQueued)} refreshes wait`),
    tile("Memory", here, bytes(i.memoryBytes), `of ${bytes(i.memoryLimit)}, ${count(i.entries)} entries`),
    tile("Redis", "fleet", ...redis),
    tile("Instances", "fleet", count(f.instances), `hit rate so far ${percent(f.lookups ? f.hits / f.lookups : null)}`),
    tile("Origin open to", "fleet", percent(f.share), f.rate ? `at most ${count(f.rate)} fills/s` : "of clients", f.share < 1 ? "holding" : ""),
  ];
}

function memberItem({host, version, self}) {
  return el("li", self ? "self" : "", host ? el("code", "", host) : "unnamed", " ", el("span", "dim", [version, self && "(this instance)"].filter(Boolean).join(" ")));
}

// whom says what an action on the fleet reaches, since another environment may share the namespace by mistake.
const whom = () => `every instance in the namespace ${JSON.stringify($("#namespace").textContent)}`;

function routeRow(r, findings) {
  const finding = findings.find(f => f.route === r.name);
  const cells = [count(r.reads), percent(r.hitRate), count(r.origin), millis(r.originMs), ...[r.errors, r.notFound, r.stale, r.bypassed, r.shed].map(count),
    r.limit ? count(r.limit) : "none", count(r.queued), r.queued ? millis(r.waitMs) : "0"];
  return el("tr", finding && tone(finding), el("td", "", el("code", "", r.name)), ...cells.map(text => el("td", text === "0" || text === "none" ? "dim" : "", text)));
}

function warmStatus({running, error, report: r}) {
  const outcomes = {warmed: r.warmed, "already fresh": r.fresh, "not found": r.notFound, uncacheable: r.uncacheable, mismatched: r.mismatched, failed: r.failed};
  const done = Object.values(outcomes).reduce((a, b) => a + b);
  const summary = Object.entries(outcomes).filter(([, n]) => n).map(([name, n]) => `${count(n)} ${name}`).join(", ");
  return [
    running ? Object.assign(el("progress"), {max: r.urls, value: done}) : "",
    el("p", "", `${running ? "Warming" : "Ended"}: ${summary || "none"} of ${count(r.urls)}.`),
    r.fittingJitter ? el("p", "holding", `Up to ${count(r.peakExpiries)} will expire in one second. A Policy.Jitter of ${r.fittingJitter} would fit Origin.Rate.`) : "",
    error ? el("p", "urgent", error) : "",
    ...r.problems.map(p => el("p", "", el("code", "", p.url), ` ${p.reason}`)),
  ];
}

function rampStatus({running, error, report}) {
  if (running) return ["Ramping: the share goes up while the origin is well."];
  return [
    el("p", error ? "urgent" : "healthy", error ?? "The ramp reached its last step."),
    ...report.steps.filter(s => s.requests || s.calls).map(s => el("p", "",
      `At ${percent(s.share)}: ${count(s.troubled)} of ${count(s.calls)} origin calls met trouble, and the hit rate was ${percent(s.hitRate)}.`)),
  ];
}

function setStatus(status) {
  if ($("#status").textContent !== status) Object.assign($("#status"), {textContent: status, className: `pill ${status}`});
  document.title = `${status} · seawall`;
}

let points = [], forecast = null, pointer = null;

function draw() {
  const p = drawTraffic($("#traffic"), points, pointer);
  $("#traffic-at").textContent = p ? `${clock(p.time * 1000)}: ${count(p.reads)} reads, ${count(p.origin)} calls, ${count(p.shed)} shed` : "";
}

async function loadState() {
  const s = await api("state.json");
  setStatus(s.status);
  $("#offline").hidden = true;
  $("#updated").textContent = `as of ${clock(s.time)}`;
  show("#findings", [s.status, s.findings], () => s.findings.length ? s.findings.map(findingCard) :
    [el("article", `card finding ${s.status}`, el("h3", "", calm[s.status][0]), el("p", "", calm[s.status][1]))]);
  show("#tiles", {now: s.now, instance: s.instance, fleet: s.fleet}, tiles);
  show("#namespace", s.fleet.namespace, name => [name]);
  show("#members", s.fleet.members, members => members.map(memberItem));
  show("#routes", [s.routes, s.findings], () => s.routes.map(r => routeRow(r, s.findings)));

  const earlier = s.episodes.filter(e => e.until !== s.time);
  $("#earlier").hidden = earlier.length === 0;
  show("#episodes", earlier, () => earlier.map(e =>
    el("details", "", el("summary", "", `${date(e.since)} to ${clock(e.until)}: ${e.kind} `, el("code", "", e.route)), findingCard(e))));

  show("#warming", s.warm, job => job ? warmStatus(job) : []);
  show("#ramp", s.ramp, job => job ? rampStatus(job) : []);
  $("#warm [value=stop]").hidden = !s.warm?.running;
  $("#switch [value=stop]").hidden = !s.ramp?.running;
  $("#warm [value=start]").hidden = !!s.warm?.running;
  $("#switch [value=ramp]").hidden = !!s.ramp?.running;
  points = s.history;
  draw();
}

function offline(error) {
  setStatus("offline");
  Object.assign($("#offline"), {hidden: false, textContent: `No answer from this instance, so the figures below are old: ${error.message}`});
}

async function loadForecast() {
  forecast = await api("forecast.json");
  const {fleet, wave, entries, time} = forecast;
  Object.assign($("#forecast-scope"), {hidden: false, textContent: fleet ? "fleet" : "this instance", className: fleet ? "scope fleet" : "scope"});
  Object.assign($("#forecast-note"), wave ?
    {className: "urgent", textContent: `A wave: ${count(wave.entries)} expire in the minute from ${clock(wave.from)}. Raise Policy.Jitter; set Origin.Rate.`} :
    {className: "", textContent: `About ${count(entries)} fresh entries at ${clock(time)}. No wave ahead.`});
  drawForecast($("#forecast"), forecast);
}

async function loadHot() {
  const {urls} = await api("hot.json?n=10");
  const oneSite = new Set(urls.map(u => u.url.split("/", 3).join("/"))).size === 1;
  show("#hot", urls, () => urls.length === 0 ? [el("li", "dim", "None yet.")] : urls.map(u => {
    const button = el("button", "", oneSite ? u.url.replace(/^https?:\/\/[^/]*/, "") : u.url);
    button.title = u.url;
    button.onclick = () => {
      const form = $("#lookup");
      form.elements.url.value = u.url;
      form.requestSubmit(form.querySelector("button"));
      form.scrollIntoView({block: "nearest"});
    };
    return el("li", "", button, el("span", "dim", count(u.requests)));
  }));
}

// poll never overlaps its requests, and rests while nobody can see the page.
async function poll(load, seconds, failed) {
  for (;;) {
    await load().catch(failed);
    await new Promise(resolve => setTimeout(resolve, seconds * 1000));
    if (document.hidden) await new Promise(resolve => document.addEventListener("visibilitychange", resolve, {once: true}));
  }
}

// handle gives act the form's fields and the button's value, and shows what it returns or throws.
function handle(selector, act) {
  const form = $(selector), output = form.querySelector("output");
  form.onsubmit = async event => {
    event.preventDefault();
    const button = event.submitter;
    button.disabled = true;
    try {
      output.className = "";
      output.replaceChildren(await act(form.elements, button.value) ?? "");
    } catch (error) {
      Object.assign(output, {className: "urgent", textContent: error.message});
    }
    button.disabled = false;
    loadState().catch(offline);
  };
}

const lines = field => field.value.split("\n").map(line => line.trim()).filter(Boolean);
const headers = field => Object.fromEntries(lines(field).map(line => line.split(/:\s*(.*)/, 2)).map(([name, value]) => [name, value ?? ""]));

handle("#lookup", async fields => {
  const r = await api("lookup.json", "POST", {url: fields.url.value.trim(), headers: headers(fields.headers)});
  const facts = {URL: r.url, Route: r.route, "Keyed by": r.keyedHeaders.join(", "), ...r.cached ? {
    Cached: `in ${r.layer}: status ${r.status}, ${bytes(r.bytes)}`,
    Shared: r.unchecked && "not yet: it answers only the client whose request built it",
    Tables: r.tables.join(", "),
    Stored: date(r.stored),
    "Fresh until": r.pinned ? "it is unpinned" : date(r.freshUntil),
    "Stale until": !r.pinned && r.staleUntil !== r.freshUntil && date(r.staleUntil),
  } : {"Not cached": r.reason}};
  return el("dl", "", ...Object.entries(facts).filter(([, value]) => value).flatMap(([name, value]) => [el("dt", "", name), el("dd", "", value)]));
});

handle("#invalidate", async (fields, what) => {
  const soft = fields.soft.checked, names = lines(fields.names);
  if (what === "all" && !confirm(`Invalidate every entry on ${whom()}? The origin will have to rebuild them all.`)) return;
  await api("invalidate.json", "POST", {[what]: what === "all" || names, soft});
  return `${soft ? "Expired" : "Invalidated"}: ${what === "all" ? "everything" : count(names.length)}.`;
});

handle("#warm", async (fields, what) => {
  if (what === "hot") fields.urls.value = (await api("hot.json")).urls.filter(u => !u.redacted).map(u => u.url).join("\n");
  else if (what === "stop") await api("warm.json", "DELETE");
  else await api("warm.json", "POST", {urls: lines(fields.urls), headers: headers(fields.headers), rate: Number(fields.rate.value)});
});

handle("#switch", async (fields, what) => {
  const share = {close: 0, ramp: 0.01, set: fields.share.value / 100}[what];
  if (share < 1 && !confirm(`Turn away the misses of ${percent(1 - share)} of clients, on ${whom()}?`)) return;
  if (what === "stop") await api("ramp.json", "DELETE");
  else if (what === "ramp") await api("ramp.json", "POST", {});
  else return `The origin is open to ${percent((await api("share.json", "POST", {share})).share)} of clients.`;
});

$("#traffic").onpointermove = event => { pointer = event.clientX - event.currentTarget.getBoundingClientRect().left; draw(); };
$("#traffic").onpointerleave = () => { pointer = null; draw(); };
addEventListener("resize", () => { draw(); if (forecast) drawForecast($("#forecast"), forecast); });

poll(loadState, 1, offline);
poll(loadForecast, 10, error => Object.assign($("#forecast-note"), {className: "holding", textContent: `No new forecast: ${error.message}`}));
poll(loadHot, 10, () => {}); // loadState reports an instance that is away
