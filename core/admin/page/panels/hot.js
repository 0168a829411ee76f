// The hot URLs, each of which leads to its look-up.

function hotItem({url, requests, redacted}, oneSite) {
  const text = oneSite ? url.replace(/^https?:\/\/[^/]*/, "") : url;
  const name = redacted ?
    Object.assign(el("code", "", text), {title: `${url}\nPart of it is hidden, so it can't be looked up from here.`}) :
    Object.assign(el("button", "", text), {title: url, value: url});
  return keyed(url, el("li", "", name, el("span", "dim", count(requests))));
}

$("#hot").onclick = ({target}) => {
  if (!target.matches("button")) return;
  const form = $("#lookup");
  form.elements.url.value = target.value;
  form.requestSubmit(form.querySelector("button"));
  form.scrollIntoView({block: "nearest"});
};

poll(10, async () => {
  const {urls} = await api("hot.json?n=10").catch(() => ({})); // loadState reports an instance that is away
  if (!urls) return;
  const oneSite = new Set(urls.map(u => u.url.split("/", 3).join("/"))).size === 1;
  show("#hot", ...urls.length ? urls.map(u => hotItem(u, oneSite)) : [el("li", "dim", "None yet.")]);
});
