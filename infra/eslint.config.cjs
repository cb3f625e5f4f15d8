const { recommended } = require("@eslint/js").configs;

const readonly = (...names) => Object.fromEntries(names.map((name) => [name, "readonly"]));
const browser = readonly(
  ...["DOMParser", "URL", "confirm", "document", "fetch", "getComputedStyle"],
  ...["history", "location", "navigator", "performance", "setTimeout"],
);
const served = ["shared/api/src/console/assets/*.js"];

module.exports = [
  recommended,
  { ignores: served, languageOptions: { globals: readonly("process") } },
  { files: served, languageOptions: { sourceType: "script", globals: browser } },
];
