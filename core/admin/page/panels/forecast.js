// The chart of coming expiries.

let forecast = null;

async function loadForecast() {
  forecast = await api("forecast.json");
  const {fleet, wave, entries, time} = forecast;
  Object.assign($("#forecast-scope"), {hidden: false, textContent: fleet ? "fleet" : "this instance", className: fleet ? "scope fleet" : "scope"});
  Object.assign($("#forecast-note"), wave ?
    {className: "urgent", textContent: `A wave: ${count(wave.entries)} expire in the minute from ${clock(wave.from)}. Raise Policy.Jitter; set Origin.Rate.`} :
    {className: "", textContent: `About ${count(entries)} fresh entries at ${clock(time)}. No wave ahead.`});
  drawForecast($("#forecast"), forecast);
}

addEventListener("resize", () => forecast && drawForecast($("#forecast"), forecast));
poll(10, () => loadForecast().catch(error => Object.assign($("#forecast-note"), {className: "holding", textContent: `No new forecast. ${error.message}`})));
