"use strict";

const CONFIG = { responsive: true, displayModeBar: false };

async function draw(figure) {
  const plot = figure.querySelector(".plot");
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  await Plotly.newPlot(plot, data, layout, CONFIG);
  const filename = figure.querySelector("h4").textContent.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const size = { width: plot.clientWidth, height: plot.clientHeight };
  figure.querySelector("button").onclick = () => Plotly.downloadImage(plot, { format: "svg", filename, ...size });
}

// One at a time, with a pause between, so that a long page can be read while the rest is drawn.
(async () => {
  for (const figure of document.querySelectorAll("figure")) {
    await draw(figure).catch(console.error);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "all";
})();
