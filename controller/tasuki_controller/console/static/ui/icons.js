// Line icons on a grid of 20.

import { svg } from "../lib/dom.js";

const PATHS = {
  overview: "M3 3h6v8H3zM12 3h5v4h-5zM12 10h5v7h-5zM3 14h6v3H3z",
  relays: "M2 8h4v4H2zM14 3h4v4h-4zM14 13h4v4h-4zM6 10h4M14 5h-4v10h4",
  sagas: "M3 6h13l-3-3M17 14H4l3 3",
  dead: "M3 5h14v11H3zM3 6l7 5 7-5",
  tasks: "M3 5l1.5 1.5L7 4M3 13l1.5 1.5L7 12M10 5.5h7M10 13.5h7",
  schedules: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2",
  hosts: "M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.1M6 13.5h.1",
  cluster: "M7.5 3h5v4h-5zM2 13h5v4H2zM13 13h5v4h-5zM10 7v3M4.5 13v-3h11v3",
  send: "M17 3L3 8l6 3 3 6zM9 11l8-8",
  search: "M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  cross: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  undo: "M7 4L3.5 7.5 7 11M4 7.5h8a4 4 0 010 8H8",
  doubt: "M7 7.5a3 3 0 114.5 2.6c-1 .6-1.5 1-1.5 2M10 15.5v.1",
  alert: "M10 3l8 14H2zM10 8.5v3.5M10 14.5v.1",
  pause: "M7 4.5v11M13 4.5v11",
  play: "M6.5 4.5l9 5.5-9 5.5z",
  skip: "M5 5l7 5-7 5zM15 5v10",
  copy: "M7 7h9v10H7zM4 13V3h9",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  light: "M10 7a3 3 0 100 6 3 3 0 000-6zM10 2v2M10 16v2M2 10h2M16 10h2M4.5 4.5l1 1M14.5 14.5l1 1M4.5 15.5l1-1M14.5 5.5l1-1",
  dark: "M16.5 12A7 7 0 018 3.5 7 7 0 1016.5 12z",
  system: "M3 4h14v9H3zM7 17h6M10 13v4",
};

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
