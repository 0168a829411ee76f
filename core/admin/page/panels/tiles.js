// The main figures.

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

onState(state => show("#tiles", ...tiles(state)));
