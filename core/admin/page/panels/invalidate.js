// Invalidation, and what each line was taken for.

const meanings = {
  path: ["the path ", ", with any query and on any host"],
  query: ["the URL ", ", with this query alone, on any host"],
  tag: ["the tag ", ""],
};

function takenItem({line, as, text, doubt}) {
  const [before, after] = meanings[as];
  return el("p", doubt && "holding", `Line ${line}: ${before}`, el("code", "", text), after, doubt ? `; ${doubt}.` : ".");
}

handle("#invalidate", async (fields, what) => {
  const soft = fields.soft.checked, names = lines(fields.names), verb = soft ? "Expired" : "Invalidated";
  if (what === "all" && !confirm(`Invalidate every entry on ${whom()}? The origin will have to rebuild them all.`)) return;
  if (what !== "all" && !names.some(Boolean)) throw new Error("The box is empty.");
  const r = await api("invalidate.json", "POST", {[what]: what === "all" || names, soft});
  if (r.all) return `${verb} everything.`;
  const more = r.urls + r.tags - r.took.length;
  return el("div", "result", el("p", "", `${verb} whatever was cached for ${r.tags ? counted(r.tags, "tag") : counted(r.urls, "URL")}.`),
    ...r.took.map(takenItem), more ? el("p", "dim", `And ${count(more)} more.`) : "");
});
