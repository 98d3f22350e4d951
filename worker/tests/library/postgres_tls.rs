//! The library's own TLS to PostgreSQL, which no other crate of the workspace turns on.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use super::suite::support::*;

tests![the_connection_is_encrypted_unasked_and_verified_on_request];

/// The message with which a client asks for TLS: its length, and a code.
const SSL_REQUEST: u64 = 8 << 32 | 80_877_103;

/// The URL of a front for the test's server that hangs up on a client which does not ask for TLS.
async fn behind_tls(world: &World) -> String {
    let acceptor = Receiver::tls_acceptor(&world.folder.path().join("ca.pem"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = world.url.split('/').nth(2).unwrap().rsplit('@').next().unwrap().to_owned();
    let url = world.url.replace(&server, &listener.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            if socket.read_u64().await.ok() != Some(SSL_REQUEST) || socket.write_u8(b'S').await.is_err() {
                continue;
            }
            let Ok(mut secure) = acceptor.accept(socket).await else { continue };
            let mut plain = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut secure, &mut plain).await });
        }
    });
    url
}

async fn the_connection_is_encrypted_unasked_and_verified_on_request(world: World) {
    let url = behind_tls(&world).await;
    let ensue = Ensue::builder(Db::open(&url).await.unwrap()).build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    assert_eq!(ids(&ensue).await, ["A1"]);

    assert!(Db::open(&format!("{url}?sslmode=disable")).await.is_err());
    let verified = format!("{url}?sslmode=verify-full");
    let refusal = Db::open(&verified).await.unwrap_err().to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
    Db::open(&format!("{verified}&sslrootcert={}", world.folder.path().join("ca.pem").display()))
        .await
        .unwrap();
}
