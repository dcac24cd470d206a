//! The `.proto` files, the table of methods, reflection and the routes all list the same methods.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use heli_api::Role;
use heli_api::methods::{METHODS, Method};
use heli_api::proto::FILE_DESCRIPTOR_SET;
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::client::Grpc;
use tonic::{Code, Request};
use tonic_prost::ProstCodec;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::harness::{Service, World};

/// Each method in the descriptor set, as its service's full name and its own.
fn described_methods() -> BTreeSet<(String, String)> {
    let mut methods = BTreeSet::new();
    for file in FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).unwrap().file {
        for service in &file.service {
            let name = format!("{}.{}", file.package(), service.name());
            methods
                .extend(service.method.iter().map(|method| (name.clone(), method.name().into())));
        }
    }
    methods
}

/// The services of Heli that `grpcurl list` would print.
async fn reflected_services(server: &Service) -> BTreeSet<String> {
    let list = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut client = ServerReflectionClient::new(server.channel());
    let mut answers =
        client.server_reflection_info(stream::iter([list])).await.unwrap().into_inner();
    let answer = answers.next().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(list)) = answer else { panic!("{answer:?}") };
    let names = list.service.into_iter().map(|service| service.name);
    names.filter(|name| name.starts_with("heli.")).collect()
}

/// Calls a method with an empty message, and no token.
async fn call_without_token(server: &Service, method: &Method) -> Code {
    let mut client = Grpc::new(server.channel());
    client.ready().await.unwrap();
    let codec = ProstCodec::<(), ()>::default();
    let outcome = client.unary(Request::new(()), method.path.parse().unwrap(), codec).await;
    outcome.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[test]
fn the_table_has_each_described_method_once() {
    let mut listed = Vec::from_iter(METHODS.iter().map(|it| (it.service.into(), it.name.into())));
    listed.sort();
    assert_eq!(listed, Vec::from_iter(described_methods()));
}

#[tokio::test]
async fn reflection_lists_every_described_service_where_it_is_served() {
    let world = World::new().await;
    let mut at_any_server = BTreeSet::new();
    for server in [&world.aggregator, &world.decryptor] {
        let reflected = reflected_services(server).await;
        for method in METHODS {
            let is_served = call_without_token(server, method).await != Code::Unimplemented;
            assert_eq!(reflected.contains(method.service), is_served, "{}", method.path);
        }
        at_any_server.extend(reflected);
    }
    let described = described_methods().into_iter().map(|(service, _)| service);
    assert_eq!(at_any_server, described.collect());
}

#[tokio::test]
async fn only_a_method_for_devices_or_applicants_can_be_called_without_a_token() {
    let world = World::new().await;
    for (role, server) in
        [(Role::Aggregator, &world.aggregator), (Role::Decryptor, &world.decryptor)]
    {
        for method in METHODS.iter().filter(|method| method.is_offered_by(role)) {
            let is_stopped = call_without_token(server, method).await == Code::Unauthenticated;
            assert_eq!(is_stopped, method.access.needs_token(), "{}", method.path);
        }
    }
}
