//! The CLI behind a proxy, which it reaches as the SDKs and the aggregator do.

use std::fs;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::{Desk, Dev, stdout};

/// Takes `CONNECT heli.invalid:PORT` from the user `ann`, and relays it to that port on loopback.
async fn relay(listener: TcpListener) {
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(async move {
            let (mut client, mut request) = (BufReader::new(client), String::new());
            while client.read_line(&mut request).await.unwrap() > 2 {}
            assert!(request.contains("Basic YW5uOnNlY3JldA=="), "{request}");
            let port = request.strip_prefix("CONNECT heli.invalid:").unwrap().split(' ').next();
            let mut server =
                TcpStream::connect(format!("127.0.0.1:{}", port.unwrap())).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            drop(copy_bidirectional(&mut client, &mut server).await);
        });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_is_reached_through_https_proxy_unless_it_is_local_or_exempt() {
    let desk = Desk::new();
    let _dev = Dev::start(&desk);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://ann:secret@{}", listener.local_addr().unwrap());
    tokio::spawn(relay(listener));
    let list = |proxy: &str, exempt: &str| {
        let mut command = desk.heli("population list");
        command.env("HTTPS_PROXY", proxy).env("NO_PROXY", exempt).output().unwrap()
    };
    assert!(stdout(list("socks5://127.0.0.1:1", "")).contains("dev"));

    // A name that no resolver knows, so that only the proxy can reach it.
    let path = desk.path().join("cluster/heli.toml");
    let config = fs::read_to_string(&path).unwrap();
    let far = "admin_tls_name = \"localhost\"\nurl = \"https://heli.invalid";
    fs::write(&path, config.replace("url = \"https://127.0.0.1", far)).unwrap();
    assert!(stdout(list(&proxy, "")).contains("dev"));
    for unusable in ["socks5://127.0.0.1:1", "htp://127.0.0.1:1", "http://127.0.0.1 1"] {
        let refusal = list(unusable, "").stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("HTTPS_PROXY must be"), "{unusable}");
    }
    let direct = list("socks5://127.0.0.1:1", ".invalid").stderr;
    assert!(!String::from_utf8_lossy(&direct).contains("HTTPS_PROXY"));
}
