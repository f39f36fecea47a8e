# Starts the browser with the DevTools protocol on standard input and output. The container is its sandbox.
HOME=$(mktemp -d) && export HOME
exec chromium-headless-shell --remote-debugging-pipe --no-sandbox --user-data-dir="$HOME/profile" \
    --no-startup-window --disable-dev-shm-usage --disable-breakpad --disable-background-networking \
    --disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding \
    --disable-ipc-flooding-protection --disable-hang-monitor --disable-back-forward-cache \
    --disable-features=PaintHolding,RenderDocument,SpareRendererForSitePerProcess \
    --hide-scrollbars --mute-audio --force-color-profile=srgb \
    --blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4 \
    --disable-gpu-compositing --disable-gpu-rasterization --disable-accelerated-2d-canvas \
    --use-angle=swiftshader --enable-unsafe-swiftshader \
    --disable-smooth-scrolling --disable-threaded-animation --disable-partial-raster --disable-checker-imaging \
    3<&0 4>&1 </dev/null >&2
