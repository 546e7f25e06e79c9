const specs = JSON.parse(document.getElementById("specs").textContent);
const MIN_CELL_WIDTH = 240;
const CELL_SPACING = 20;
const CELL_MARGIN = 84; // a cell's axis, and the space to the next cell

function fitToWidth(spec, width) {
  if (!spec.concat) return { ...spec, width: "container", autosize: { type: "fit-x", contains: "padding" } };
  const columns = Math.max(1, Math.min(spec.columns, Math.floor(width / MIN_CELL_WIDTH)));
  const concat = spec.concat.map((cell) => ({ ...cell, width: (width + CELL_SPACING) / columns - CELL_MARGIN }));
  return { ...spec, columns, concat };
}

for (const [name, spec] of Object.entries(specs)) {
  const container = document.getElementById(`figure-${name}`);
  const options = { mode: "vega-lite", renderer: "svg", actions: false };
  await vegaEmbed(container, { ...fitToWidth(spec, container.clientWidth), padding: 2 }, options);
  await new Promise((resolve) => setTimeout(resolve));
}
