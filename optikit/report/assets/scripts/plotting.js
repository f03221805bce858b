// From a figure as figures/drawing.py describes it to what plotly.js takes, in a theme and at a size.

const FONT_SIZE = 12;
const resolvedColours = new Map();

// Plotly knows no CSS variables, so the browser works each one out.
function resolved(colour, theme) {
  const key = `${theme} ${colour}`;
  if (!resolvedColours.has(key)) {
    const probe = document.body.appendChild(element("span", { hidden: "" }));
    Object.assign(probe.style, { colorScheme: theme, color: colour });
    const computed = getComputedStyle(probe).color;
    probe.remove();
    const [red, green, blue, alpha = 1] = computed.match(/[\d.]+/g).map(Number);
    const scale = computed.startsWith("color(") ? 255 : 1;
    resolvedColours.set(key, `rgba(${[red, green, blue].map((part) => Math.round(part * scale))},${alpha})`);
  }
  return resolvedColours.get(key);
}

// A copy with its colours resolved. Only keys for colours are touched, as a user's name may look like one.
function themed(content, theme, isColour = false) {
  if (Array.isArray(content)) return content.map((item) => themed(item, theme, isColour));
  if (content === null || typeof content !== "object") {
    return isColour && String(content).includes("var(") ? resolved(content, theme) : content;
  }
  const entries = Object.entries(content).map(([key, item]) => [key, themed(item, theme, key.includes("color"))]);
  return Object.fromEntries(entries);
}

// Plotly reads tags and entities in any text.
function inert(text, most = 60) {
  const shown = text.length > most ? `${text.slice(0, most - 1)}…` : text;
  return shown.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Ticks for as many of the names within `range` as fit. Left to choose their slant, plotly may never settle.
function namedTicks(key, names, range, { width, height }) {
  const room = key === "xaxis" ? 0.5 * width : height - 60;
  const first = Math.max(0, Math.ceil(Math.min(...range)));
  const last = Math.min(names.length - 1, Math.floor(Math.max(...range)));
  const stride = Math.max(1, Math.ceil(((last - first + 1) * (FONT_SIZE + 2)) / room));
  const tickvals = [];
  for (let position = first; position <= last; position += stride) tickvals.push(position);
  const ticktext = tickvals.map((position) => inert(names[position], width < 500 && key === "yaxis" ? 16 : 26));
  const longest = Math.max(0, ...ticktext.map((text) => text.length));
  const isCrowded = key === "xaxis" && 0.6 * FONT_SIZE * longest * tickvals.length > width - 110;
  return { tickvals, ticktext, tickangle: isCrowded ? -50 : 0 };
}

// Over a few decades, plotly would label every digit.
function logTicks({ type, range }) {
  const decades = type === "log" && range ? range[1] - range[0] : 0;
  return decades > 0.8 && decades < 2.6 ? { dtick: "D2", tickformat: ",~g" } : decades >= 2.6 ? { dtick: Math.ceil(decades / 6) } : {};
}

// A Gantt chart's blocks as one filled outline. As bars, each would be an element of its own.
function outlined({ x, until, y, ...rest }) {
  return {
    ...rest,
    type: "scatter",
    mode: "none",
    fill: "toself",
    line: { simplify: false },
    x: x.flatMap((start, at) => [start, until[at], until[at], start, start, null]),
    y: y.flatMap((row) => [row - 0.38, row - 0.38, row + 0.38, row + 0.38, row - 0.38, null]),
  };
}

function plotOf({ data, layout }, { theme, width, height, draggable, hidden, hasLegend }) {
  const axes = ["xaxis", "yaxis"].map((key) => {
    const { names, ...own } = layout[key];
    const ticks = names ? namedTicks(key, names, own.range, { width, height }) : logTicks(own);
    const usual = { automargin: true, gridcolor: "var(--grid)", zeroline: false, exponentformat: "SI" };
    return [key, { ...usual, minorloglabels: "complete", ...own, ...ticks }];
  });
  const plot = {
    data: data.map((trace) => ({
      ...(trace.type === "spans" ? outlined(trace) : trace),
      name: inert(trace.label ?? ""),
      showlegend: trace.label !== undefined,
      visible: !hidden.includes(groupOf(trace)),
    })),
    layout: {
      margin: { l: 10, r: 14, t: 10, b: 10 },
      font: { family: "system-ui, sans-serif", size: FONT_SIZE, color: "var(--ink)" },
      legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", traceorder: "normal" },
      paper_bgcolor: "var(--paper)",
      plot_bgcolor: "var(--paper)",
      hovermode: false,
      dragmode: draggable ? "zoom" : false,
      ...layout,
      ...Object.fromEntries(axes),
      showlegend: Boolean(hasLegend && layout.showlegend),
      width,
      height,
    },
    config: { displayModeBar: false, showTips: false, doubleClick: "reset" },
  };
  return themed(plot, theme);
}
