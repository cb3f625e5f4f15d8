const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const Mockserver = require("@sap-ux/fe-mockserver-core").default;

const folder = path.resolve(process.argv[2]);
const service = { urlPath: "/odata", metadataPath: path.join(folder, "metadata.xml"), mockdataPath: folder };
const mock = new Mockserver({ services: [service] });

process.stdin.on("end", () => process.exit()).resume();

mock.isReady.then(() => {
  const server = http.createServer((request, response) => {
    fs.writeSync(1, `"${request.method} ${request.url} HTTP/${request.httpVersion}"\n`);
    mock.getRouter()(request, response, (error) => response.writeHead(error ? 500 : 404).end());
  });
  server.listen(0, "127.0.0.1", () => {
    const url = `http://127.0.0.1:${server.address().port}${service.urlPath}`;
    fs.writeSync(3, `${JSON.stringify({ url, token: null })}\n`);
  });
});
