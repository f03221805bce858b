// A chart's legend as buttons that hide a series. Unlike plotly's own, they wrap at any width and take the keys.

const SYMBOLS = { star: "★", diamond: "◆", "circle-open": "○", "x-thin-open": "×" };
const DASHES = { dash: "╍╍", dot: "┄┄", dashdot: "╸·╸" };

function swatchOf({ mode, marker, line, fillcolor }) {
  const isLine = mode === "lines";
  const glyph = isLine ? (DASHES[line.dash] ?? "━━") : mode ? (SYMBOLS[marker.symbol] ?? "●") : "■";
  return element("span", { "aria-hidden": true, style: `color: ${isLine ? line.color : (fillcolor ?? marker.color)}` }, glyph);
}

// A band is hidden along with its line.
function groupOf(trace) {
  return trace.legendgroup ?? trace.label;
}

function drawLegend(holder, { data, layout }, hidden, onToggle) {
  const listed = layout.showlegend ? data.filter(({ label, x }) => label !== undefined && x.length) : [];
  const buttons = listed.map((trace) => {
    const group = groupOf(trace);
    const click = ({ currentTarget }) => {
      currentTarget.ariaPressed = hidden.delete(group) || !hidden.add(group);
      onToggle();
    };
    return element("button", { type: "button", "aria-pressed": !hidden.has(group), click }, swatchOf(trace), " ", trace.label);
  });
  holder.replaceChildren(...buttons);
}
