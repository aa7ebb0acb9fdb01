# The role of cluster.yaml's head. Workers have none. Once for an account:
#
#   aws cloudformation deploy --stack-name confoundry --template-file cluster/aws-role.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --region us-west-2 [--parameter-overrides Bucket=NAME]
AWSTemplateFormatVersion: "2010-09-09"
Description: Lets a Confoundry head start and end its own workers, and use one bucket.
Parameters:
  ClusterName: {Type: String, Default: confoundry, Description: cluster_name in cluster.yaml}
  Bucket: {Type: String, Default: "", Description: The bucket for --storage if there is one}
Conditions:
  HasBucket: {"Fn::Not": [{"Fn::Equals": [{Ref: Bucket}, ""]}]}
Resources:
  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: confoundry-head, Roles: [{Ref: Role}]}
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ListMachines # EC2 cannot narrow this one.
                Effect: Allow
                Action: ["ec2:DescribeInstances"]
                Resource: "*"
              - Sid: StartOnlyMachinesOfThisCluster
                Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:RequestTag/ray-cluster-name": {Ref: ClusterName}}}
              - Sid: WhatAMachineIsMadeOf
                Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource:
                  - "arn:aws:ec2:*::image/*"
                  - "arn:aws:ec2:*:*:key-pair/*"
                  - "arn:aws:ec2:*:*:network-interface/*"
                  - "arn:aws:ec2:*:*:security-group/*"
                  - "arn:aws:ec2:*:*:spot-instances-request/*"
                  - "arn:aws:ec2:*:*:subnet/*"
                  - "arn:aws:ec2:*:*:volume/*"
              - Sid: TagAMachineAsItStarts
                Effect: Allow
                Action: ["ec2:CreateTags"]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Sid: TagAndEndOnlyMachinesOfThisCluster
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": {Ref: ClusterName}}}
  Storage:
    Type: AWS::IAM::Policy
    Condition: HasBucket
    Properties:
      PolicyName: storage
      Roles: [{Ref: Role}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}"}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {"Fn::Sub": "arn:aws:s3:::${Bucket}/*"}
