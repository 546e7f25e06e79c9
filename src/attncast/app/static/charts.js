// Draws the Vega-Lite specifications that the server embeds in the page.

export async function drawCharts(root) {
  for (const script of root.querySelectorAll(".chart > script")) {
    const [container, spec] = [script.parentElement, JSON.parse(script.textContent)];
    await import("/vega.js");
    connectZoom(container, spec, await embedChart(container, spec));
  }
}

function embedChart(container, spec) {
  const layout = { width: "container", autosize: { type: "fit-x", contains: "padding" }, padding: 2 };
  return vegaEmbed(container, { ...spec, ...layout }, { mode: "vega-lite", renderer: "svg", actions: false });
}

/** The buttons serve keyboards and touch screens, which have no wheel. They keep the chart's right edge in place. */
function connectZoom(container, spec, chart) {
  for (const button of container.parentElement.querySelectorAll("[data-zoom]")) {
    button.onclick = async () => {
      const [start, end] = chart.view.scale("x").domain().map(Number);
      const zoomed = structuredClone(spec);
      if (button.dataset.zoom !== "reset") {
        for (const layer of zoomed.layer) layer.encoding.x.scale.domain = [end - (end - start) * button.dataset.zoom, end];
      }
      chart.finalize();
      chart = await embedChart(container, zoomed);
    };
  }
}
