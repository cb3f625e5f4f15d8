const { recommended } = require("@eslint/js").configs;

module.exports = [recommended, { languageOptions: { globals: { process: "readonly" } } }];
