import { svg } from "./dom.js";

/**
 * Strokes in a square of 24.
 * @type {Record<string, string>}
 */
const PATHS = {
  overview: "M3 20h18M3 15l5-6 4 4 4-8 5 6",
  offers: "M3 6v12M21 6v12M3 12h5M16 12h5M8 8h8v8H8z",
  "macro-offers": "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
  grid: "M4 4h16v16H4zM4 9.3h16M4 14.7h16M9.3 4v16M14.7 4v16",
  market: "M3 19h5v-5h5V9h4V5h4M3 5h5v4h3M15 14v1h2v4h4",
  systems: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  home: "M3 11l9-8 9 8M5 9.5V21h14V9.5M10 21v-6h4v6",
  ev: "M3 17v-5l2.5-6h13l2.5 6v5zM3 12h18M6 17v2M18 17v2M7 14.5h.01M17 14.5h.01",
  heatPump: "M10 14V5a2 2 0 1 1 4 0v9a4 4 0 1 1-4 0zM12 10v7",
  waterHeater: "M12 3c4 5 6.5 8 6.5 11.5a6.5 6.5 0 0 1-13 0C5.5 11 8 8 12 3z",
  battery: "M3 7h16v10H3zM22 10v4M7 10v4M11 10v4",
  solar:
    "M8 12a4 4 0 1 0 8 0a4 4 0 1 0-8 0M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4M17.6 17.6L19 19M5 19l1.4-1.4M17.6 6.4L19 5",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
  leave: "M10 4H4v16h6M15 7l5 5-5 5M20 12H9",
  upload: "M12 16V4M7 9l5-5 5 5M4 16v4h16v-4",
  alert: "M12 3l10 18H2zM12 10v5M12 18h.01",
  settings: "M4 7h16M4 17h16M9 4v6M15 14v6",
  check: "M4 12.5l5 5L20 6.5",
};

/** @param {string} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
